/* A program of another name that runs a script in libpython: embedder SCRIPT [ARGUMENT]... */
#include <Python.h>

int main(int argc, char **argv)
{
	volatile int status = Py_BytesMain(argc, argv); // not a tail call
	return status;
}
