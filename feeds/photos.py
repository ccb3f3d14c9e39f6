"""Checks a stranger's picture and brings it to a form that the model's API takes."""

import warnings
from io import BytesIO

from feeds.errors import FeedError

IMAGE_TYPES = ("image/jpeg", "image/png", "image/webp")
MIN_PHOTO_WIDTH = 800
MAX_PHOTO_BYTES = 20 * 2**20
MAX_PHOTO_PIXELS = 40_000_000
# The Messages API refuses more than this once a request has over 20 images.
_LONGEST_SIDE = 2000
_KEPT_AS_IS_BYTES = 600_000
_TOO_MANY_PIXELS = f"the picture has over {MAX_PHOTO_PIXELS:,} pixels"


def prepare_photo(content: bytes) -> bytes:
    """A JPEG or PNG that decodes, within the size limits."""
    from PIL import Image

    if len(content) > MAX_PHOTO_BYTES:
        raise FeedError(f"the picture is over {MAX_PHOTO_BYTES // 2**20} MB")
    try:
        with (
            warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning),
            Image.open(BytesIO(content), formats=("JPEG", "PNG", "WEBP", "GIF")) as image,
        ):
            if image.width * image.height > MAX_PHOTO_PIXELS:
                raise FeedError(_TOO_MANY_PIXELS)
            image.load()
            small = max(image.size) <= _LONGEST_SIDE and len(content) <= _KEPT_AS_IS_BYTES
            if small and image.format in ("JPEG", "PNG") and image.mode != "CMYK":
                return content
            image.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
            output = BytesIO()
            # JPEG has no transparency, and dark lines on a clear ground would come out all black.
            ground = Image.new("RGBA", image.size, "white")
            ground.alpha_composite(image.convert("RGBA"))
            ground.convert("RGB").save(output, "JPEG", quality=85)
            return output.getvalue()
    except Image.DecompressionBombError as error:
        raise FeedError(_TOO_MANY_PIXELS) from error
    except (OSError, ValueError, SyntaxError) as error:
        raise FeedError("the picture cannot be decoded") from error


def media_type(prepared: bytes) -> str:
    return "image/png" if prepared.startswith(b"\x89PNG") else "image/jpeg"
