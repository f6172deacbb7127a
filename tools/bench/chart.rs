//! Each comparison as bars of the medians, with a line for each range. Every measure has its own scale, from zero.

use crate::report::{Figure, Report};

const COLUMN_WIDTH: usize = 470;
const LABEL_WIDTH: usize = 150;
const BAR_WIDTH: f64 = 240.0;
const LINE_HEIGHT: usize = 17;

pub(crate) fn draw(report: &Report) -> String {
    let comparisons: Vec<_> = report.comparisons().collect();
    let (mut shapes, mut height) = (String::new(), 0);
    for (column, measures) in comparisons.chunks(comparisons.len().div_ceil(2).max(1)).enumerate() {
        let (left, mut y) = (12 + column * COLUMN_WIDTH, 2 * LINE_HEIGHT);
        for (measure, systems) in measures {
            let spreads: Vec<_> =
                systems.iter().filter_map(|system| Some((system, report.spread(*measure, *system)?))).collect();
            let scale = BAR_WIDTH / spreads.iter().map(|(_, spread)| spread.most).fold(f64::MIN_POSITIVE, f64::max);
            y += LINE_HEIGHT;
            shapes += &format!("<text x='{left}' y='{y}' font-weight='bold'>{}, {}</text>\n", measure.0, measure.1);
            for (system, spread) in spreads {
                y += LINE_HEIGHT;
                let [least, median, most] = [spread.least, spread.median, spread.most].map(|value| value * scale);
                let colour = if system.is_kafka() { "#b5b5b5" } else { "#2f7fd1" };
                shapes += &format!(
                    "<g transform='translate({},{y})'><text x='-8' text-anchor='end'>{system}</text>\
                     <rect y='-10' height='12' width='{median:.1}' fill='{colour}'/>\
                     <path d='M{least:.1} -4H{most:.1}' stroke='#000'/><text x='{:.1}'>{}</text></g>\n",
                    left + LABEL_WIDTH,
                    most + 6.0,
                    Figure(spread.median)
                );
            }
            y += LINE_HEIGHT / 2;
        }
        height = height.max(y + LINE_HEIGHT / 2);
    }
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='{}' height='{height}' font-family='sans-serif' font-size='12'>\n\
         <rect width='100%' height='100%' fill='#fff'/>\n\
         <text x='12' y='20'>Medians and ranges of {} runs. Shorter is better, except for MB/s.</text>\n{shapes}</svg>\n",
        2 * COLUMN_WIDTH,
        report.runs
    )
}
