"""Images for the transcoder: the built-in digits, IDX folders, NPZ files, and PNG or JPEG files."""

from .read import as_images, builtin_digits, load_image_split, read_images
from .squares import Images

__all__ = ["Images", "as_images", "builtin_digits", "load_image_split", "read_images"]
