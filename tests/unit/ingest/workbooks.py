"""Writes small workbooks in each format, as raw XML or bytes where no library can write what a test needs."""

import struct
import zipfile
from pathlib import Path

import xlwt

TRANSITIONAL_NAMESPACES = (
    "http://schemas.openxmlformats.org/spreadsheetml/2006/main",
    "http://schemas.openxmlformats.org/officeDocument/2006/relationships",
)
STRICT_NAMESPACES = (
    "http://purl.oclc.org/ooxml/spreadsheetml/main",
    "http://purl.oclc.org/ooxml/officeDocument/relationships",
)
# A cell is text, or a number with one of these formats.
NUMBER_FORMATS = ["General", "000", "yyyy-mm-dd", "mmm-yy"]


def write_zip(path: Path, parts: dict[str, str | bytes]) -> Path:
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return path


def build_relationships_xml(base: str, **targets: str) -> str:
    cell_elements = (
        f'<Relationship Id="{part_type}" Type="{base}/{part_type}" Target="{target}"/>'
        for part_type, target in targets.items()
    )
    namespace = "http://schemas.openxmlformats.org/package/2006/relationships"
    return f'<Relationships xmlns="{namespace}">{"".join(cell_elements)}</Relationships>'


def build_xlsx_row(*cells: str | tuple) -> str:
    cell_elements = (
        f'<c t="inlineStr"><is><t>{cell}</t></is></c>'
        if isinstance(cell, str)
        else f'<c s="{NUMBER_FORMATS.index(cell[1])}"><v>{cell[0]}</v></c>'
        for cell in cells
    )
    return f"<row>{''.join(cell_elements)}</row>"


def write_xlsx_from_xml(
    path: Path,
    rows_xml: str,
    shared_strings_xml: str = "",
    namespaces: tuple[str, str] = TRANSITIONAL_NAMESPACES,
    merges=(),
    settings_xml: str = "",
) -> Path:
    """Each of `merges` is (first row, last row, first column, last column), counted from 0."""
    ranges = "".join(
        f'<mergeCell ref="{chr(65 + first_column)}{first_row + 1}:{chr(65 + last_column)}{last_row + 1}"/>'
        for first_row, last_row, first_column, last_column in merges
    )
    main_ns, relationships_ns = namespaces
    formats_xml = "".join(
        f'<numFmt numFmtId="{164 + i}" formatCode="{code}"/>' for i, code in enumerate(NUMBER_FORMATS)
    )
    styles = "".join(f'<xf numFmtId="{164 + i}"/>' for i in range(len(NUMBER_FORMATS)))
    mime_prefix = "application/vnd.openxmlformats-officedocument.spreadsheetml"
    parts = {
        "[Content_Types].xml": "<Types>"
        f'<Override PartName="/xl/workbook.xml" ContentType="{mime_prefix}.sheet.main+xml"/>'
        f'<Override PartName="/xl/sharedStrings.xml" ContentType="{mime_prefix}.sharedStrings+xml"/></Types>',
        "_rels/.rels": build_relationships_xml(relationships_ns, officeDocument="xl/workbook.xml"),
        "xl/_rels/workbook.xml.rels": build_relationships_xml(
            relationships_ns,
            worksheet="worksheets/a.xml",
            styles="styles.xml",
            sharedStrings="/xl/sharedStrings.xml",
        ),
        "xl/workbook.xml": f'<workbook xmlns="{main_ns}" xmlns:r="{relationships_ns}"><sheets>'
        f'<sheet name="People" sheetId="1" r:id="worksheet"/></sheets>{settings_xml}</workbook>',
        "xl/styles.xml": f'<styleSheet xmlns="{main_ns}"><numFmts>{formats_xml}</numFmts>'
        f"<cellXfs>{styles}</cellXfs></styleSheet>",
        "xl/sharedStrings.xml": f'<sst xmlns="{main_ns}">{shared_strings_xml}</sst>',
        "xl/worksheets/a.xml": f'<worksheet xmlns="{main_ns}"><sheetData>{rows_xml}</sheetData>'
        f"<mergeCells>{ranges}</mergeCells></worksheet>",
    }
    return write_zip(path, parts)


def write_xlsx(
    path: Path, rows: list[list], namespaces: tuple[str, str] = TRANSITIONAL_NAMESPACES, merges=()
) -> Path:
    return write_xlsx_from_xml(
        path, "".join(build_xlsx_row(*row) for row in rows), namespaces=namespaces, merges=merges
    )


def write_xls(path: Path, rows: list[list], merges=()) -> Path:
    workbook = xlwt.Workbook()
    sheet = workbook.add_sheet("People", cell_overwrite_ok=True)
    for bounds in merges:
        sheet.merge(*bounds)
    for row, cells in enumerate(rows):
        for column, cell in enumerate(cells):
            value, code = (cell, "General") if isinstance(cell, str) else cell
            sheet.write(row, column, value, xlwt.easyxf(num_format_str=code))
    workbook.save(path)
    return path


def encode_xlsb_record(record_type: int, data: bytes = b"") -> bytes:
    def encode_varint(value: int) -> bytes:
        return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + encode_varint(value >> 7)

    return encode_varint(record_type) + encode_varint(len(data)) + data


def encode_wide_string(text: str) -> bytes:
    return struct.pack("<I", len(text)) + text.encode("utf-16-le")


def write_xlsb(path: Path, rows: list[list], first_column: int = 0, merges=()) -> Path:
    sheet = encode_xlsb_record(129) + encode_xlsb_record(148, bytes(16)) + encode_xlsb_record(145)
    for row_index, cells in enumerate(rows):
        sheet += encode_xlsb_record(0, struct.pack("<I", row_index) + bytes(21))
        for column, cell in enumerate(cells, first_column):
            if isinstance(cell, str):
                sheet += encode_xlsb_record(6, struct.pack("<II", column, 0) + encode_wide_string(cell))
            else:
                sheet += encode_xlsb_record(
                    2, struct.pack("<IIi", column, NUMBER_FORMATS.index(cell[1]), cell[0] << 2 | 2)
                )
    count = struct.pack("<I", len(NUMBER_FORMATS))
    styles = [
        encode_xlsb_record(615, count),
        *(
            encode_xlsb_record(44, bytes([164 + i, 0]) + encode_wide_string(code))
            for i, code in enumerate(NUMBER_FORMATS)
        ),
    ]
    styles += [
        encode_xlsb_record(617, count),
        *(encode_xlsb_record(47, struct.pack("<HH12x", 0, 164 + i)) for i in range(len(NUMBER_FORMATS))),
    ]
    parts = {
        "xl/workbook.bin": encode_xlsb_record(
            156, bytes(8) + encode_wide_string("worksheet") + encode_wide_string("People")
        )
        + encode_xlsb_record(144)
        + encode_xlsb_record(132),
        "xl/_rels/workbook.bin.rels": build_relationships_xml(
            TRANSITIONAL_NAMESPACES[1], worksheet="worksheets/a.bin", styles="styles.bin"
        ),
        "xl/styles.bin": b"".join(styles),
        "xl/worksheets/a.bin": sheet
        + encode_xlsb_record(146)
        + b"".join(encode_xlsb_record(176, struct.pack("<4I", *bounds)) for bounds in merges),
    }
    return write_zip(path, parts)


def build_ods_cell(text: str, attributes: str = 'office:value-type="string"') -> str:
    return f"<table:table-cell {attributes}><text:p>{text}</text:p></table:table-cell>"


def build_ods_row(*cells: str, repeat_count: int = 1) -> str:
    cells_xml = "".join(cell if cell.startswith("<table:") else build_ods_cell(cell) for cell in cells)
    return f'<table:table-row table:number-rows-repeated="{repeat_count}">{cells_xml}</table:table-row>'


def write_ods_from_xml(path: Path, rows_xml: str, preamble_xml: str = "") -> Path:
    names = ("office", "table", "text", "style")
    namespaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"' for name in names
    )
    parts = {
        "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
        "META-INF/manifest.xml": "<manifest/>",
        "content.xml": f"<office:document-content {namespaces}>{preamble_xml}"
        f'<table:table table:name="People">{rows_xml}</table:table></office:document-content>',
    }
    return write_zip(path, parts)


def write_ods(path: Path, rows: list[list[str]], merges=()) -> Path:
    cells = [list(map(build_ods_cell, row)) for row in rows]
    for first_row, last_row, column, _ in merges:
        span = f'office:value-type="string" table:number-rows-spanned="{last_row - first_row + 1}"'
        cells[first_row][column] = build_ods_cell(rows[first_row][column], span)
        for row in cells[first_row + 1 : last_row + 1]:
            row[column] = "<table:covered-table-cell/>"
    return write_ods_from_xml(path, "".join(build_ods_row(*row) for row in cells))


WRITERS = {
    "xlsx": write_xlsx,
    "strict": lambda path, rows, merges=(): write_xlsx(path, rows, STRICT_NAMESPACES, merges),
    "xls": write_xls,
    "xlsb": write_xlsb,
}
