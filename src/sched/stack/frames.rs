//! Walking a stack by the unwind tables, on Linux.
//!
//! The system's unwinder needs all of a thread's registers, and crashes on a frame whose return
//! address is garbage. This needs three registers, and reads the stack only through a function of
//! the caller's, which can refuse an address.

use gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameHdr, EndianSlice, FrameDescriptionEntry, NativeEndian,
    Pointer, Register, RegisterRule, UnwindContext, UnwindContextStorage, UnwindSection,
    UnwindTableRow, Vendor,
};

use crate::sched::sys::probe;

const WORD: usize = size_of::<usize>();

/// What differs between processors.
struct Machine {
    stack_pointer: Register,
    frame_pointer: Register,
    return_address: Register,
    /// The bits of a saved return address that are not a signature.
    address_bits: usize,
    /// The size of what platform/*/switch.S saves. On each, that ends with the frame pointer and
    /// then the return address.
    context_size: usize,
    dialect: Vendor,
}

#[cfg(target_arch = "x86_64")]
const MACHINE: Machine = Machine {
    stack_pointer: gimli::X86_64::RSP,
    frame_pointer: gimli::X86_64::RBP,
    return_address: gimli::X86_64::RA,
    address_bits: usize::MAX,
    context_size: 56,
    dialect: Vendor::Default,
};

#[cfg(target_arch = "aarch64")]
const MACHINE: Machine = Machine {
    stack_pointer: gimli::AArch64::SP,
    frame_pointer: gimli::AArch64::X29,
    return_address: gimli::AArch64::X30,
    address_bits: (1 << 48) - 1,
    context_size: 160,
    dialect: Vendor::AArch64,
};

#[cfg(target_arch = "riscv64")]
const MACHINE: Machine = Machine {
    stack_pointer: gimli::RiscV::SP,
    frame_pointer: gimli::RiscV::S0,
    return_address: gimli::RiscV::RA,
    address_bits: usize::MAX,
    context_size: 208,
    dialect: Vendor::Default,
};

/// Keeps the tables' rows on the stack.
struct Rows;

impl UnwindContextStorage<usize> for Rows {
    type Rules = [(Register, RegisterRule<usize>); 32];
    type Stack = [UnwindTableRow<usize, Self>; 4];
}

/// What the tables say of one instruction.
pub(crate) struct Rules {
    /// The caller's stack pointer is this register plus this offset.
    base: (Register, isize),
    /// Where these were saved, from the caller's stack pointer. The outermost frame has no return.
    return_address: Option<isize>,
    frame_pointer: Option<isize>,
}

impl Rules {
    /// `index` is that of a file's tables, which lie in `segment`. It gives `None` also for the frame
    /// of a signal, whose caller may be on any stack.
    fn in_tables(index: &[u8], segment: &[u8], address: usize) -> Option<Self> {
        let bases = BaseAddresses::default().set_eh_frame_hdr(index.as_ptr().addr() as u64);
        let index = EhFrameHdr::new(index, NativeEndian).parse(&bases, WORD as u8).ok()?;
        let Pointer::Direct(start) = index.eh_frame_ptr() else { return None };
        let tables = segment.get((start as usize).checked_sub(segment.as_ptr().addr())?..)?;
        let (mut tables, bases) = (EhFrame::new(tables, NativeEndian), bases.set_eh_frame(start));
        tables.set_vendor(MACHINE.dialect);
        let (address, get) = (address as u64, EhFrame::cie_from_offset);
        let function = index.table()?.fde_for_address(&tables, &bases, address, get).ok()?;
        Self::in_function(&function, (&tables, &bases), address)
    }

    /// `in_tables`, once the function's entry has been found.
    pub(crate) fn in_function<'a>(
        function: &FrameDescriptionEntry<EndianSlice<'a, NativeEndian>>,
        (tables, bases): (&EhFrame<EndianSlice<'a, NativeEndian>>, &BaseAddresses),
        address: u64,
    ) -> Option<Self> {
        if function.is_signal_trampoline() {
            return None;
        }
        let mut context = UnwindContext::<usize, Rows>::new_in();
        let row = function.unwind_info_for_address(tables, bases, &mut context, address).ok()?;
        let &CfaRule::RegisterAndOffset { register, offset } = row.cfa() else { return None };
        let saved = |register| match row.register(register) {
            Some(RegisterRule::Offset(offset)) => Some(offset as isize),
            _ => None,
        };
        let [return_address, frame_pointer] =
            [MACHINE.return_address, MACHINE.frame_pointer].map(saved);
        Some(Rules { base: (register, offset as isize), return_address, frame_pointer })
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Frame {
    /// The instruction after a call.
    pub(crate) instruction: usize,
    pub(crate) stack_pointer: usize,
    /// Unknown until some function is found to have saved it.
    pub(crate) frame_pointer: Option<usize>,
}

/// Why a frame has no caller to go on to.
pub(crate) enum End {
    Outermost,
    NeedsFramePointer,
    Lost,
}

impl Frame {
    /// The frame that called the switch, from the context that the switch has saved.
    pub(super) fn of_context(
        context: usize,
        read: impl Fn(usize) -> Option<usize>,
    ) -> Option<Self> {
        let stack_pointer = context + MACHINE.context_size;
        let instruction = read(stack_pointer - WORD)? & MACHINE.address_bits;
        Some(Self { instruction, stack_pointer, frame_pointer: read(stack_pointer - 2 * WORD) })
    }

    /// The caller's frame, which always lies above this one. `read` gives a word of the stack.
    pub(crate) fn caller(self, read: impl Fn(usize) -> Option<usize>) -> Result<Self, End> {
        let address = self.instruction.wrapping_sub(1);
        let find = |index: &[u8], segment: &[u8]| Rules::in_tables(index, segment, address);
        self.caller_by(probe::with_unwind_tables(address, find), read)
    }

    /// `caller`, with the rules for this frame's call.
    pub(crate) fn caller_by(
        self,
        rules: Option<Rules>,
        read: impl Fn(usize) -> Option<usize>,
    ) -> Result<Self, End> {
        let rules = rules.ok_or(End::Lost)?;
        let return_address = rules.return_address.ok_or(End::Outermost)?;
        let base = match rules.base.0 {
            it if it == MACHINE.stack_pointer => self.stack_pointer,
            it if it == MACHINE.frame_pointer => {
                self.frame_pointer.ok_or(End::NeedsFramePointer)?
            }
            _ => return Err(End::Lost),
        };
        let stack_pointer = base.wrapping_add_signed(rules.base.1);
        if stack_pointer <= self.stack_pointer {
            return Err(End::Lost);
        }
        let saved = |offset| read(stack_pointer.wrapping_add_signed(offset));
        let instruction = saved(return_address).ok_or(End::Lost)? & MACHINE.address_bits;
        let frame_pointer = rules.frame_pointer.map_or(self.frame_pointer, saved);
        Ok(Self { instruction, stack_pointer, frame_pointer })
    }
}
