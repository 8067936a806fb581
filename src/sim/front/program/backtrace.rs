//! The calls that are open in a thread of a program, for the report of its failure.

use core::fmt::Write;
use core::ops::Range;

use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSymbol, SymbolKind};

use super::elf::Elf;
use super::image::Image;
use super::processor::Registers;
use crate::sched::report::symbols::Readable;
use crate::sched::stack::frames::{Frame, Rules};
use crate::sched::sys::probe;
use crate::sim::kernel::outside;

const MOST_FRAMES: usize = 48;

/// A file of the program's, as it is on the real disk.
struct Code {
    elf: Elf,
    bytes: Vec<u8>,
    /// What has been added to its addresses.
    bias: usize,
}

impl Code {
    fn at(image: &Image, address: usize) -> Option<Self> {
        let modules = image.modules.borrow();
        let module = modules.iter().filter(|it| it.start <= address).max_by_key(|it| it.start)?;
        let bytes = std::fs::read(&module.path).ok()?;
        let elf = Elf::parse(module.path.clone(), &bytes)?;
        Some(Self { bias: module.start - elf.extent().start, elf, bytes })
            .filter(|it| it.contains(address))
    }

    fn contains(&self, address: usize) -> bool {
        self.elf.extent().contains(&address.wrapping_sub(self.bias))
    }

    fn rules_at(&self, image: &Image, address: usize) -> Option<Rules> {
        let index = &self.elf.of_kind(libc::PT_GNU_EH_FRAME).next()?.addresses;
        let segment =
            self.elf.of_kind(libc::PT_LOAD).find(|it| it.addresses.contains(&index.start))?;
        let in_memory = |part: &Range<usize>| {
            let start = part.start + self.bias;
            // SAFETY: it is mapped, and the program is not running.
            let bytes = || unsafe { core::slice::from_raw_parts(start as *const u8, part.len()) };
            image.space.is_used(&(start..start + part.len())).then(bytes)
        };
        Rules::in_tables(in_memory(index)?, in_memory(&segment.addresses)?, address)
    }

    fn function_at(&self, offset: u64) -> Option<&[u8]> {
        let file = ElfFile64::<LittleEndian>::parse(&*self.bytes).ok()?;
        let mut symbols = file.symbols().chain(file.dynamic_symbols());
        let found = symbols.find(|it| {
            it.kind() == SymbolKind::Text && offset.wrapping_sub(it.address()) < it.size()
        });
        found?.name_bytes().ok()
    }

    /// `addr2line` takes the offset.
    fn describe(&self, address: usize, out: &mut String) {
        let offset = (address - self.bias) as u64;
        let _ = match self.function_at(offset) {
            Some(name) => write!(out, "    in {}", Readable(::backtrace::SymbolName::new(name))),
            None => write!(out, "    in {address:#x}"),
        };
        let _ = writeln!(out, " ({}+{offset:#x})", self.elf.path.display());
    }
}

pub fn of(image: &Image, registers: &Registers) -> String {
    let read = |address| probe::read(address).map(usize::from_ne_bytes);
    let mut frame = Frame {
        instruction: registers.get(libc::REG_RIP).wrapping_add(1),
        stack_pointer: registers.get(libc::REG_RSP),
        frame_pointer: Some(registers.get(libc::REG_RBP)),
    };
    let (mut text, mut known) = (String::new(), Vec::<Code>::new());
    outside(|| {
        for depth in 0..MOST_FRAMES {
            let address = frame.instruction.wrapping_sub(1);
            if !known.iter().any(|code| code.contains(address)) {
                known.extend(Code::at(image, address));
            }
            let code = known.iter().find(|code| code.contains(address));
            match code {
                Some(code) => code.describe(address, &mut text),
                None => _ = writeln!(text, "    in {address:#x}"),
            }
            let caller =
                match code {
                    Some(code) => frame.caller_by(code.rules_at(image, address), read).ok(),
                    // A call through a bad pointer has pushed only its return address.
                    None => read(frame.stack_pointer).filter(|_| depth == 0).map(|instruction| {
                        Frame { instruction, stack_pointer: frame.stack_pointer + 8, ..frame }
                    }),
                };
            let Some(caller) = caller else { return };
            frame = caller;
        }
        text += "    ...\n";
    });
    text
}
