"""Builds the text of machine-readable zones and licence barcodes."""


def build_aamva_barcode(version, *elements):
    return f"@\n\x1e\rANSI 636000{version}0002DL00410278ZV03190008DL" + "\n".join(elements) + "\rZVZVA01\r"


def append_check_digit(field):
    values = [0 if symbol == "<" else int(symbol, 36) for symbol in field]
    return field + str(sum(value * (7, 3, 1)[index % 3] for index, value in enumerate(values)) % 10)
