"""Reads the PDF417 barcode in a picture of the back of a licence."""

import zxingcpp

from fedid import FedidError, Reason
from fedid_models.photo.decoding import decode_photo

# A licence's barcode is about 400 modules wide, and may fill only a third of the picture.
_LONG_SIDE_PIXELS = 3000


def read_license_barcode(image: bytes) -> str:
    pixels = decode_photo(image, _LONG_SIDE_PIXELS)
    barcodes = zxingcpp.read_barcodes(
        pixels,
        formats=zxingcpp.BarcodeFormats(zxingcpp.BarcodeFormat.PDF417),
        text_mode=zxingcpp.TextMode.Plain,
    )
    texts = {str(barcode.text) for barcode in barcodes}
    if len(texts) != 1:
        message = (
            "The picture shows more than one licence. Upload a picture of one."
            if texts
            else "No barcode could be read. Take a sharp, straight picture of the whole back of the licence."
        )
        raise FedidError(Reason.FIELD_INVALID, message, "document")
    return texts.pop()
