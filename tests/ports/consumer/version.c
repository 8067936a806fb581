#include <stdio.h>
#include <xco.h>

#if XCO_VERSION < 10000
#error "the preprocessor cannot compare XCO_VERSION"
#endif

int main(void) {
    printf("%d.%d.%d\n", XCO_VERSION / 10000, XCO_VERSION / 100 % 100, XCO_VERSION % 100);
    return xco_version() != XCO_VERSION;
}
