/* An extension module: spin(MS, WITHOUT_GIL) uses CPU time in C, and call(F) calls back. */
#include <Python.h>

#include "../burn.h"

static PyObject *native_spin(PyObject *module, PyObject *arguments)
{
	long milliseconds;
	int without_gil = 0;
	if (!PyArg_ParseTuple(arguments, "l|p", &milliseconds, &without_gil))
		return NULL;
	PyThreadState *state = without_gil ? PyEval_SaveThread() : NULL;
	burn(milliseconds);
	if (state)
		PyEval_RestoreThread(state);
	Py_RETURN_NONE;
}

static PyObject *native_call(PyObject *module, PyObject *function)
{
	PyObject *volatile result = PyObject_CallObject(function, NULL); // not a tail call
	return result;
}

static PyMethodDef methods[] = {
	{"spin", native_spin, METH_VARARGS},
	{"call", native_call, METH_O},
	{0},
};

static PyModuleDef_Slot slots[] = {
#ifdef Py_mod_multiple_interpreters
	{Py_mod_multiple_interpreters, Py_MOD_PER_INTERPRETER_GIL_SUPPORTED},
#endif
#ifdef Py_mod_gil
	{Py_mod_gil, Py_MOD_GIL_NOT_USED},
#endif
	{0},
};

static PyModuleDef module = {PyModuleDef_HEAD_INIT, "native", .m_methods = methods,
			     .m_slots = slots};

PyMODINIT_FUNC PyInit_native(void)
{
	return PyModuleDef_Init(&module);
}
