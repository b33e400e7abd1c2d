// Source texts for a recipe to count lines in.
#include <stdint.h>

enum { SIZE = 20000 };
char narrow_text[SIZE];
uint16_t wide_text[SIZE];

__attribute__((constructor)) static void fill(void)
{
	for (int i = 0; i < SIZE; i++) {
		narrow_text[i] = "a\r\n\rb"[i % 5];
		wide_text[i] = u"\u010a\r\n\r\u2028"[i % 5];
	}
}
