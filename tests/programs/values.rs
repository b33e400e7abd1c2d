// Calls functions with Rust's own kinds of value.
#![allow(dead_code)]
use std::path::Path;

enum Shape {
    Dot,
    Line(i8, u64),
    Box { wide: u16, label: &'static str },
}

fn hide<T>(value: T) -> T {
    // What it points to must be written too.
    unsafe { std::arch::asm!("/* {0} */", in(reg) &value) };
    let kept = unsafe { std::ptr::read_volatile(&value) };
    std::mem::forget(value);
    kept
}

#[inline(never)]
fn serve(path: &str, sizes: &[u16], limit: Option<u32>) -> Result<u32, u8> {
    hide((path, sizes));
    limit.ok_or(hide(4))
}

#[inline(never)]
fn step(shape: Shape, owned: String, borrowed: &String, file: &Path) -> (u8, i64) {
    hide((shape, owned, borrowed, file));
    hide((1, -2))
}

fn main() {
    for (path, limit) in [("/index", Some(9)), ("/gone", None), ("/index", Some(7)), ("", None)] {
        let _ = hide(serve(hide(&path.to_string()), hide(&[1, 2, 3]), hide(limit)));
    }
    for shape in [Shape::Dot, Shape::Line(-1, 2), Shape::Box { wide: 3, label: "lid" }] {
        hide(step(hide(shape), hide("mine".into()), hide(&"yours".into()), hide(Path::new("/a"))));
    }
}
