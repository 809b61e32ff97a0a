"""Draws the output of `tmux capture-pane -e` as a PNG, cell by cell."""

import re
import unicodedata
from dataclasses import dataclass, replace

from PIL import Image, ImageDraw, ImageFont

FONTS = "/usr/share/fonts/truetype/dejavu/DejaVuSansMono{}.ttf"
SIZE, WIDTH, HEIGHT, MARGIN = 20, 12, 23, 16

DARK = {
    "background": "#15171e",
    "text": "#d5d9e3",
    "ansi": "#15171e #f7768e #8fd47a #e5b567 #6ea3f7 #c49af7 #5fd0dc #b4bac8 "
    "#596078 #ff8fa3 #a5e590 #f2c981 #8cb8ff #d5b3ff #82e3ed #ffffff".split(),
}


@dataclass(frozen=True)
class Pen:
    text: str | None = None
    background: str | None = None
    bold: bool = False
    dim: bool = False
    reverse: bool = False


def apply(pen, codes, palette):
    """The pen after one SGR sequence."""
    codes = iter(int(code or 0) for code in codes.split(";"))
    for code in codes:
        layer = "text" if code // 10 in (3, 9) else "background"
        if code == 0:
            pen = Pen()
        elif code in (1, 2, 22):
            pen = replace(pen, bold=code == 1 or (pen.bold and code == 2), dim=code == 2)
        elif code in (7, 27):
            pen = replace(pen, reverse=code == 7)
        elif code in (39, 49):
            pen = replace(pen, **{layer: None})
        elif code in (38, 48):
            is_rgb = next(codes) == 2
            colour = "#%02x%02x%02x" % tuple(next(codes) for _ in range(3)) if is_rgb else palette["ansi"][next(codes)]
            pen = replace(pen, **{layer: colour})
        elif code // 10 in (3, 4, 9, 10):
            pen = replace(pen, **{layer: palette["ansi"][code % 10 + (8 if code >= 90 else 0)]})
    return pen


def draw_cell(draw, x, y, character, colour, font):
    """Terminals draw blocks and braille themselves, so that neighbours join up. So does this."""
    point = ord(character)
    if 0x2581 <= point <= 0x2588:
        draw.rectangle([x, y + HEIGHT - round(HEIGHT * (point - 0x2580) / 8), x + WIDTH - 1, y + HEIGHT - 1], colour)
    elif 0x2589 <= point <= 0x258F:
        draw.rectangle([x, y, x + round(WIDTH * (0x2590 - point) / 8) - 1, y + HEIGHT - 1], colour)
    elif 0x2800 <= point <= 0x28FF:
        for bit, (column, row) in enumerate([(0, 0), (0, 1), (0, 2), (1, 0), (1, 1), (1, 2), (0, 3), (1, 3)]):
            if point >> bit & 1:
                left, top = x + 1 + column * WIDTH / 2, y + 1 + row * HEIGHT / 4
                draw.ellipse([left, top, left + 3.5, top + 3.5], colour)
    else:
        draw.text((x, y), character, colour, font)


def render(capture, columns, rows, path, palette=DARK):
    fonts = [ImageFont.truetype(FONTS.format(weight), SIZE) for weight in ("", "-Bold")]
    image = Image.new("RGB", (columns * WIDTH + 2 * MARGIN, rows * HEIGHT + 2 * MARGIN), palette["background"])
    draw, pen, glyphs = ImageDraw.Draw(image), Pen(), []
    for row, line in enumerate(capture.split("\n")[:rows]):
        column = 0
        for codes, character in re.findall(r"\x1b\[([\d;]*)m|(.)", line):
            if not character:
                pen = apply(pen, codes, palette)
                continue
            text, background = pen.text or palette["text"], pen.background or palette["background"]
            text, background = (background, text) if pen.reverse else (text, background)
            x, y = MARGIN + column * WIDTH, MARGIN + row * HEIGHT
            cells = 2 if unicodedata.east_asian_width(character) in "WF" else 1
            if (row, column) == (0, 0) and pen.background and not pen.reverse:
                draw.rectangle([0, 0, *image.size], background)
            draw.rectangle([x, y, x + cells * WIDTH - 1, y + HEIGHT - 1], background)
            glyphs.append((x, y, character, blend(text, background) if pen.dim else text, fonts[pen.bold]))
            column += cells
    for glyph in glyphs:
        draw_cell(draw, *glyph)
    image.quantize(256, dither=Image.Dither.NONE).save(path, optimize=True)


def blend(text, background):
    mix = (int(text[at : at + 2], 16) * 0.6 + int(background[at : at + 2], 16) * 0.4 for at in (1, 3, 5))
    return tuple(map(round, mix))
