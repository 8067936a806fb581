// Weak references to the sanitizers' entry points, which stable Rust cannot spell. The linker
// leaves a null in the table for each one that the program does not have.

/// Defines the struct `Hooks`, and `hooks()` to reach the one instance.
macro_rules! weak_hooks {
    ($($field:ident = $symbol:literal: fn($($parameter:ty),*) $(-> $result:ty)?;)*) => {
        #[repr(C)]
        pub(super) struct Hooks {
            $(pub(super) $field: Option<unsafe extern "C" fn($($parameter),*) $(-> $result)?>,)*
        }

        #[cfg(target_os = "linux")]
        core::arch::global_asm!(
            ".pushsection .data.rel.ro.xco_sanitizer_hooks, \"aw\"",
            ".globl xco_sanitizer_hooks",
            ".hidden xco_sanitizer_hooks",
            ".balign 8",
            "xco_sanitizer_hooks:",
            $(concat!(".weak ", $symbol), concat!(".dc.a ", $symbol),)*
            ".popsection",
        );

        #[cfg(target_os = "linux")]
        pub(super) fn hooks() -> &'static Hooks {
            unsafe extern "C" {
                safe static xco_sanitizer_hooks: Hooks;
            }
            &xco_sanitizer_hooks
        }

        #[cfg(not(target_os = "linux"))]
        pub(super) fn hooks() -> &'static Hooks {
            &Hooks { $($field: None,)* }
        }
    };
}
