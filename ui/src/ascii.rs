//! The fallback for terminals that cannot show more. It rewrites the finished frame, so no panel needs to know.

use ratatui::buffer::Buffer;

pub fn degrade(frame: &mut Buffer) {
    for cell in frame.content.iter_mut().filter(|cell| !cell.symbol().is_ascii()) {
        let stand_in = cell.symbol().chars().next().map_or('?', stand_in);
        cell.set_char(stand_in);
    }
}

fn stand_in(character: char) -> char {
    match character {
        '─' | '·' => '-',
        '━' => '=',
        '│' | '┃' => '|',
        '┊' => ':',
        '╭' | '╮' | '╰' | '╯' | '┤' | '✓' => '+',
        '✗' | '×' => 'x',
        '▁' | '▂' => '_',
        '▃' | '▄' | '▅' | '…' => '.',
        '▆' | '▇' | '█' => '#',
        '▶' | '→' => '>',
        '↑' | '↗' => '^',
        '↓' | '↘' => 'v',
        '●' => '*',
        'µ' => 'u',
        _ => '?',
    }
}
