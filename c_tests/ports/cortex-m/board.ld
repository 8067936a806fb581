/* The MPS2 boards as QEMU has them. */
MEMORY {
    flash (rx) : ORIGIN = 0x00000000, LENGTH = 4M
    ram (rw)   : ORIGIN = 0x20000000, LENGTH = 4M
    psram (rw) : ORIGIN = 0x21000000, LENGTH = 16M
}

SECTIONS {
    .text : {
        LONG(ORIGIN(ram) + LENGTH(ram))
        KEEP(*(.vectors))
        *(.text* .rodata*)
    } > flash
    .ARM.exidx : { *(.ARM.exidx*) } > flash
    .init_array : {
        constructors_start = .;
        KEEP(*(.init_array))
        constructors_end = .;
    } > flash
    .data : {
        data_start = .;
        *(.data*)
        data_end = .;
    } > ram AT > flash
    data_image = LOADADDR(.data);
    .bss : {
        *(.bss*)
        bss_end = .;
    } > ram
    heap_start = ORIGIN(psram);
    heap_end = ORIGIN(psram) + LENGTH(psram);
}
