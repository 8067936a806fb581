/* A program that links only hooked_library.c. */
int hooked_library_run(void);

int main(void) {
    return hooked_library_run() != 0;
}
