//! Panels one above another. Where there is too little room, the least important give way whole.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use crate::app::App;

#[derive(Clone, Copy)]
pub struct Part {
    draw: fn(&mut Buffer, Rect, &App),
    /// The lowest is the last to give way.
    rank: u8,
    least: u16,
    /// What it can use, and its share of the room that is left when all have their least.
    most: u16,
    weight: u16,
}

impl Part {
    pub fn new(draw: fn(&mut Buffer, Rect, &App), rank: u8, height: u16) -> Self {
        Self { draw, rank, least: height, most: height, weight: 0 }
    }

    pub fn growing(self, weight: u16) -> Self {
        Self { most: u16::MAX, weight, ..self }
    }

    /// Before any other grows.
    pub fn up_to(self, most: u16) -> Self {
        Self { most: most.max(self.least), ..self }
    }

    pub fn only_if(self, is_wanted: bool) -> Option<Self> {
        is_wanted.then_some(self)
    }
}

pub fn rows(frame: &mut Buffer, area: Rect, app: &App, parts: impl IntoIterator<Item = Option<Part>>) {
    let mut parts: Vec<_> = parts.into_iter().flatten().collect();
    let (mut by_rank, mut left) = (Vec::from_iter(0..parts.len()), area.height);
    by_rank.sort_by_key(|part| parts[*part].rank);
    for part in &by_rank {
        parts[*part].least *= u16::from(parts[*part].least <= left);
        left -= parts[*part].least;
    }
    by_rank.retain(|part| parts[*part].least > 0);
    let mut heights: Vec<_> = parts.iter().map(|part| part.least).collect();
    for part in by_rank.iter().copied().filter(|part| parts[*part].weight == 0) {
        let more = left.min(parts[part].most - heights[part]);
        (heights[part], left) = (heights[part] + more, left - more);
    }
    let mut weights: u32 = by_rank.iter().map(|part| u32::from(parts[*part].weight)).sum();
    for part in by_rank.iter().copied().filter(|part| parts[*part].weight > 0) {
        let more = (u32::from(left) * u32::from(parts[part].weight)).div_ceil(weights) as u16;
        (heights[part], left, weights) = (heights[part] + more, left - more, weights - u32::from(parts[part].weight));
    }
    let mut y = area.y;
    for (part, height) in parts.iter().zip(heights).filter(|(_, height)| *height > 0) {
        (part.draw)(frame, Rect { y, height, ..area }, app);
        y += height;
    }
}

/// `count` columns of about equal width.
pub fn columns(area: Rect, count: usize) -> impl Iterator<Item = Rect> {
    let edge = move |index: usize| (usize::from(area.width) * index / count) as u16;
    (0..count).map(move |index| Rect { x: area.x + edge(index), width: edge(index + 1) - edge(index), ..area })
}
