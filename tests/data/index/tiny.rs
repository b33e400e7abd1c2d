// A program with an enum and little else, so that its index is small.
#![no_std]
#![no_main]

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    loop {}
}

#[no_mangle]
#[inline(never)]
pub fn greet(name: &str, state: Option<u32>) -> u32 {
    (name.len() * name.starts_with('a') as usize) as u32 + state.unwrap_or(0)
}

#[no_mangle]
pub extern "C" fn main() -> i32 {
    let (name, state) = unsafe { core::ptr::read_volatile(&("ada", Some(9))) };
    greet(name, state) as i32 - 12
}
