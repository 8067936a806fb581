// Weak references to functions that a program may not have, which stable Rust cannot spell. The
// linker leaves a null in the table for each one that is missing.

/// Defines the struct `Hooks`, and `hooks()` to reach the one instance, whose symbol is `$table`.
macro_rules! weak_hooks {
    ($table:ident; $($field:ident = $symbol:literal: fn($($parameter:ty),*) $(-> $result:ty)?;)*) => {
        #[repr(C)]
        pub(super) struct Hooks {
            $(pub(super) $field: Option<unsafe extern "C" fn($($parameter),*) $(-> $result)?>,)*
        }

        #[cfg(target_os = "linux")]
        core::arch::global_asm!(
            concat!(".pushsection .data.rel.ro.", stringify!($table), ", \"aw\""),
            concat!(".globl ", stringify!($table)),
            concat!(".hidden ", stringify!($table)),
            ".balign 8",
            concat!(stringify!($table), ":"),
            $(concat!(".weak ", $symbol), concat!(".dc.a ", $symbol),)*
            ".popsection",
        );

        #[cfg(target_os = "linux")]
        pub(super) fn hooks() -> &'static Hooks {
            unsafe extern "C" {
                safe static $table: Hooks;
            }
            &$table
        }

        #[cfg(not(target_os = "linux"))]
        pub(super) fn hooks() -> &'static Hooks {
            &Hooks { $($field: None,)* }
        }
    };
}
