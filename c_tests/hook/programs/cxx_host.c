/* Runs a C++ program that was built as a plug-in, so that only the plug-in sees libstdc++. */
#include <dlfcn.h>
#include <stddef.h>

int main(int argc, char **argv) {
    void *plugin = argc == 2 ? dlopen(argv[1], RTLD_NOW | RTLD_LOCAL) : NULL;
    return plugin == NULL || ((int (*)(void))dlsym(plugin, "main"))() != 0;
}
