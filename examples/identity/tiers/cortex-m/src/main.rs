//! The tour on a Cortex-M3. It prints and exits through semihosting.

#![no_std]
#![no_main]

mod clock;

use cortex_m_semihosting::debug::{EXIT_FAILURE, EXIT_SUCCESS, exit};
use cortex_m_semihosting::hprintln;
use embedded_alloc::LlffHeap;

// ANCHOR: main
const HEAP_BYTES: usize = 24 * 1024;

#[global_allocator]
static HEAP: LlffHeap = LlffHeap::empty();

#[embassy_executor::main]
async fn main(_spawner: embassy_executor::Spawner) {
    // SAFETY: this runs once, before anything allocates.
    unsafe {
        embedded_alloc::init!(HEAP, HEAP_BYTES);
    }
    clock::start(cortex_m::Peripherals::take().expect("nothing else has them").SYST);

    if let Err(error) = identity::tour::run(|line: &str| hprintln!("tour: {}", line)).await {
        panic!("{error}");
    }
    // ANCHOR_END: main
    let stack = cortex_m_stack::stack_size() - cortex_m_stack::stack_painted();
    assert!(cortex_m_stack::stack_painted() > 0, "the stack has overflowed");
    hprintln!("size: Cortex-M stack at its deepest: {} bytes", stack);
    hprintln!("size: Cortex-M heap: {} bytes reserved, {} in use at the end", HEAP_BYTES, HEAP.used());
    exit(EXIT_SUCCESS);
}

#[panic_handler]
fn panic(panic: &core::panic::PanicInfo) -> ! {
    hprintln!("tour: {}", panic);
    loop {
        exit(EXIT_FAILURE);
    }
}
