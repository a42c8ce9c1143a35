"""Finding the media in a folder."""

from pathlib import Path

_VIDEOS = ".3g2 .3gp .asf .avi .flv .gif .m2ts .m4v .mkv .mov .mp4 .mpeg .mpg .mts .mxf .ogv .ts .webm .wmv"
_STILLS = ".apng .avif .avifs .bmp .heic .heif .hif .jfif .jpeg .jpg .png .tif .tiff .webp"
_SUFFIXES = frozenset(f"{_VIDEOS} {_STILLS}".split())


def media_files(folder: Path) -> list[Path]:
    """The files below `folder` that are named as video or pictures, or have no extension. Hidden ones are left out."""
    return sorted(
        path
        for path in folder.rglob("*")
        if (path.suffix.lower() in _SUFFIXES or not path.suffix)
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
        and path.is_file()
    )
