//! The page, compiled into the binary.

macro_rules! embedded {
    ($($path:literal)*) => {
        &[$(($path, include_str!(concat!("../../web/", $path)))),*]
    };
}

const FILES: &[(&str, &str)] = embedded! {
    "index.html" "icon.svg" "style.css" "panel.css"
    "src/actions.js" "src/api.js" "src/dom.js" "src/format.js" "src/keys.js" "src/labels.js" "src/layout.js"
    "src/live.js" "src/live-bar.js" "src/loader.js" "src/main.js" "src/notice.js" "src/overview.js" "src/paint.js" "src/pointer.js"
    "src/ruler.js" "src/search.js" "src/spans.js" "src/state.js" "src/surface.js" "src/theme.js"
    "src/arrows.js" "src/links.js" "src/path.js" "src/threads.js" "src/timeline.js" "src/url.js"
    "src/panel/call.js" "src/panel/flame.js" "src/panel/frame.js" "src/panel/histogram.js"
    "src/panel/inside.js" "src/panel/panel.js" "src/panel/parts.js" "src/panel/range.js" "src/panel/summary.js"
    "src/panel/table.js" "src/panel/task.js" "src/panel/waits.js"
};

/// The media type and the text of the file at a URL's path.
pub(super) fn find(path: &str) -> Option<(&'static str, &'static str)> {
    let wanted = if path == "/" { "index.html" } else { path.strip_prefix('/')? };
    let &(name, text) = FILES.iter().find(|(name, _)| *name == wanted)?;
    let media_type = match name.rsplit_once('.')?.1 {
        "html" => "text/html; charset=utf-8",
        "css" => "text/css; charset=utf-8",
        "svg" => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    Some((media_type, text))
}
