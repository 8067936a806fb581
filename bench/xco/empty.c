/* Linked with and without the whole library, to weigh it. */
int main(void) {
    return 0;
}
