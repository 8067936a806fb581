/* A generator: a recursive function hands out values one at a time, and its caller pulls them. */
#include <stdio.h>
#include <xco.h>

typedef struct node {
    const char *word;
    const struct node *left, *right;
} node_t;

static void visit(const node_t *node) {
    if (node == NULL) {
        return;
    }
    visit(node->left);
    xco_suspend((uintptr_t)node->word); /* works at any call depth */
    visit(node->right);
}

static uintptr_t in_order(uintptr_t root) {
    visit((const node_t *)root);
    return 0;
}

int main(void) {
    const node_t apple = {"apple", NULL, NULL};
    const node_t cherry = {"cherry", NULL, NULL};
    const node_t banana = {"banana", &apple, &cherry};
    const node_t elder = {"elder", NULL, NULL};
    const node_t date = {"date", &banana, &elder};

    static _Alignas(XCO_STACK_ALIGN) char stack[64 * 1024];
    xco_coro_t words;

    xco_step_result_t next = xco_spawn(&words, in_order, stack, sizeof stack, (uintptr_t)&date);
    while (next.status == XCO_STEP_SUSPENDED) {
        puts((const char *)next.value);
        next = xco_step(&words.base, 0);
    }
    return 0;
}
