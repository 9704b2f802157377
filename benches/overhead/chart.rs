//! Bars as SVG.

const WIDTH: f64 = 420.0;
const LINE: usize = 20;

/// Draws a bar chart for each panel, which has a title and named values. The first value stands
/// out.
pub fn bars(panels: &[(&str, Vec<(&str, f64)>)]) -> String {
    let mut body = String::new();
    let mut y = 0;
    for (title, values) in panels {
        y += LINE * 3 / 2;
        body += &format!("<text x=\"10\" y=\"{y}\" font-weight=\"bold\">{title}</text>\n");
        let most = values.iter().map(|(_, value)| *value).fold(0.0, f64::max);
        for (position, (name, value)) in values.iter().enumerate() {
            y += LINE;
            let width = (WIDTH * value / most).max(1.0);
            let colour = if position == 0 { "#d55e00" } else { "#7f8c99" };
            body += &format!(
                "<text x=\"160\" y=\"{y}\" text-anchor=\"end\">{name}</text>\
                 <rect x=\"168\" y=\"{}\" width=\"{width:.1}\" height=\"14\" fill=\"{colour}\"/>\
                 <text x=\"{:.0}\" y=\"{y}\">{value:.0}</text>\n",
                y - 12,
                174.0 + width,
            );
        }
    }
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"660\" height=\"{}\" font-family=\"sans-serif\" font-size=\"13\">\n\
         <rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n{body}</svg>\n",
        y + LINE
    )
}
