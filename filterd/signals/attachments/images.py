"""QR codes in images."""

import io
from collections.abc import Iterator

import zxingcpp
from PIL import Image

from filterd.signals.attachments import limits
from filterd.signals.attachments.results import Finding, Indicator, Item, Url

_FORMATS = ("PNG", "JPEG", "GIF", "BMP", "WEBP", "TIFF")
_MIN_SIDE_PIXELS = 21  # the smallest QR code, at one pixel per module
_MAX_SIDE_PIXELS = 1600
_UPSCALE_BELOW_PIXELS = 100


def read_image(content: bytes) -> Iterator[Item]:
    with Image.open(io.BytesIO(content), formats=_FORMATS) as image:
        if min(image.size) < _MIN_SIDE_PIXELS:
            return
        image.draft("L", (_MAX_SIDE_PIXELS // 2,) * 2)  # a JPEG is then decoded at a fraction of its size
        if image.width * image.height > limits.IMAGE_PIXELS:
            yield Finding(Indicator.ATTACHMENT_UNREADABLE, f"has more than {limits.IMAGE_PIXELS:,} pixels")
            return
        if image.has_transparency_data:
            # Against gray, both a dark and a light code keep their contrast.
            foreground = image.convert("RGBA")
            grayscale = Image.new("L", image.size, 160)
            grayscale.paste(foreground, mask=foreground)
        else:
            grayscale = image.convert("L")
    yield from read_qr_codes(grayscale)


def read_qr_codes(image: Image.Image) -> Iterator[Item]:
    """Yield the web links in QR codes. Payment and ticket codes hold none."""
    if (factor := max(image.size) // _MAX_SIDE_PIXELS) > 1:
        image = image.reduce(factor)
    elif max(image.size) < _UPSCALE_BELOW_PIXELS:
        image = image.resize((image.width * 3, image.height * 3), Image.Resampling.NEAREST)
    for code in zxingcpp.read_barcodes(image, zxingcpp.BarcodeFormats(zxingcpp.BarcodeFormat.QRCode)):
        url = code.text.strip()
        if url[:8].lower().startswith(("http://", "https://", "www.")):
            yield Finding(Indicator.QR_CODE_LINK, f"has a QR code that leads to {url[:100]}")
            yield Url("http://" + url if url[0] in "wW" else url)
