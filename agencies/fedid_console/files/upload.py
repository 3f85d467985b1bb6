"""Streams the upload form of the Files page to disk."""

from typing import BinaryIO

from aiohttp import BodyPartReader, web

from fedid import FedidError, Reason
from fedid_console.files.storage import CHUNK_BYTES, UploadDirectory

_MAX_FILE_NAME_CHARACTERS = 200


async def receive_files(request: web.Request, directory: UploadDirectory) -> str:
    """Store the form's files in `directory`, and return the name of the export's file."""
    if request.content_type != "multipart/form-data":
        raise FedidError(Reason.FIELD_INVALID, "The upload must be multipart/form-data.")
    export_name = ""
    reader = await request.multipart()
    while (part := await reader.next()) is not None:
        if not (isinstance(part, BodyPartReader) and part.filename):
            continue
        file: BinaryIO
        if part.name == "export":
            export_name = part.filename.encode(errors="replace").decode()[-_MAX_FILE_NAME_CHARACTERS:]
            file = directory.create_export_file(export_name)
        elif part.name == "photo_archive":
            file = directory.archive_path.open("xb")
        else:
            file = directory.create_photo_file(part.filename)
        with file:
            while chunk := await part.read_chunk(CHUNK_BYTES):
                directory.write_chunk(file, chunk)
    if not export_name:
        raise FedidError(Reason.FIELD_MISSING, "Choose the export's file.", "export")
    return export_name
