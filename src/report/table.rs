//! A table of text, which each format lays out in its own way.

#[derive(Clone, Debug, Default)]
pub(crate) struct Table {
    pub(super) header: Vec<String>,
    pub(super) rows: Vec<Vec<String>>,
}

impl Table {
    pub(crate) fn new(header: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { header: header.into_iter().map(Into::into).collect(), rows: Vec::new() }
    }

    pub(crate) fn push(&mut self, row: impl IntoIterator<Item = impl Into<String>>) {
        self.rows.push(row.into_iter().map(Into::into).collect());
    }

    /// Columns of numbers are set to the right.
    pub(super) fn is_numeric(&self, column: usize) -> bool {
        let is_number =
            |cell: &String| cell.starts_with(|c: char| c.is_ascii_digit() || "+-".contains(c));
        let mut cells = self.rows.iter().filter_map(|row| row.get(column));
        column > 0 && cells.all(|cell| cell.is_empty() || is_number(cell))
    }

    pub(super) fn widths(&self) -> Vec<usize> {
        let width = |column| {
            let cells = self.rows.iter().chain([&self.header]).filter_map(|row| row.get(column));
            cells.map(|cell: &String| cell.chars().count()).max().unwrap_or(0)
        };
        (0..self.header.len()).map(width).collect()
    }

    pub(crate) fn text(&self) -> String {
        let widths = self.widths();
        let numeric: Vec<_> = (0..widths.len()).map(|column| self.is_numeric(column)).collect();
        let mut text = String::new();
        for row in [&self.header].into_iter().chain(&self.rows) {
            let cells = row.iter().zip(&widths).zip(&numeric).map(|((cell, &width), numeric)| {
                if *numeric { format!("{cell:>width$}") } else { format!("{cell:width$}") }
            });
            text += cells.collect::<Vec<_>>().join("  ").trim_end();
            text.push('\n');
        }
        text
    }
}
