//! The calls that are open in a thread of a program, for the report of its failure.

use core::fmt::Write;
use core::mem::offset_of;

use gimli::{BaseAddresses, EhFrame, NativeEndian, UnwindSection};
use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSection, ObjectSymbol, SymbolKind};

use super::elf::Elf;
use super::image::Image;
use super::processor::Registers;
use crate::sched::report::symbols::Readable;
use crate::sched::stack::frames::{Frame, Rules};
use crate::sched::sys::probe;
use crate::sim::kernel::outside;

const MOST_FRAMES: usize = 48;
const REPEATED: &str = "    ... and more calls from that place\n";

fn read(address: usize) -> Option<usize> {
    probe::read(address).map(usize::from_ne_bytes)
}

/// The frame of code that was stopped with these registers, as if it had made a call.
fn stopped_with(register: impl Fn(libc::c_int) -> Option<usize>) -> Option<Frame> {
    Some(Frame {
        instruction: register(libc::REG_RIP)?.wrapping_add(1),
        stack_pointer: register(libc::REG_RSP)?,
        frame_pointer: register(libc::REG_RBP),
    })
}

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

    /// It searches the tables themselves, because a static executable has no index of them.
    fn caller_of(&self, frame: Frame) -> Option<Frame> {
        let file = ElfFile64::<LittleEndian>::parse(&*self.bytes).ok()?;
        let section = file.section_by_name(".eh_frame")?;
        let tables = EhFrame::new(section.data().ok()?, NativeEndian);
        let bases = BaseAddresses::default().set_eh_frame(section.address());
        let offset = (frame.instruction - 1 - self.bias) as u64;
        let function = tables.fde_for_address(&bases, offset, EhFrame::cie_from_offset).ok()?;
        if function.is_signal_trampoline() {
            let saved = frame.stack_pointer.wrapping_add(offset_of!(libc::ucontext_t, uc_mcontext));
            return stopped_with(|register| read(saved.wrapping_add(8 * register as usize)));
        }
        frame.caller_by(Rules::in_function(&function, (&tables, &bases), offset), read).ok()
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
    let mut next = stopped_with(|register| Some(registers.get(register)));
    let (mut text, mut known) = (String::new(), Vec::<Code>::new());
    let mut last = 1;
    outside(|| {
        for depth in 0..MOST_FRAMES {
            let Some(frame) = next else { return };
            let address = frame.instruction.wrapping_sub(1);
            if !known.iter().any(|code| code.contains(address)) {
                known.extend(Code::at(image, address));
            }
            let code = known.iter().find(|code| code.contains(address));
            match code {
                _ if core::mem::replace(&mut last, address) == address => {
                    text += if text.ends_with(REPEATED) { "" } else { REPEATED }
                }
                Some(code) => code.describe(address, &mut text),
                None => _ = writeln!(text, "    in {address:#x}"),
            }
            next =
                match code {
                    Some(code) => code.caller_of(frame),
                    // A call through a bad pointer has pushed only its return address.
                    None => read(frame.stack_pointer).filter(|_| depth == 0).map(|instruction| {
                        Frame { instruction, stack_pointer: frame.stack_pointer + 8, ..frame }
                    }),
                };
        }
        text += "    ...\n";
    });
    text
}
