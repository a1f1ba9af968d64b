/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Puts a DLManagedTensor into the capsule that Python's DLPack protocol asks for, and takes one
 * out. This is C because the destructor can run while an exception is on its way. */
#define Py_LIMITED_API 0x030A0000
#include <Python.h>

#include <dlpack/dlpack.h>

/* A consumer renames the capsule, and then owns the tensor. */
#define UNUSED "dltensor"

static void destroy(PyObject *capsule) {
  if (PyCapsule_IsValid(capsule, UNUSED)) {
    DLManagedTensor *tensor = PyCapsule_GetPointer(capsule, UNUSED);
    tensor->deleter(tensor);
  }
}

static PyObject *wrap(PyObject *module, PyObject *address) {
  void *tensor = PyLong_AsVoidPtr(address);
  return PyErr_Occurred() ? NULL : PyCapsule_New(tensor, UNUSED, destroy);
}

static PyObject *take(PyObject *module, PyObject *capsule) {
  void *tensor = PyCapsule_GetPointer(capsule, UNUSED);
  return tensor && PyCapsule_SetName(capsule, "used_" UNUSED) == 0 ? PyLong_FromVoidPtr(tensor)
                                                                   : NULL;
}

PyMODINIT_FUNC PyInit__capsule(void);
PyMODINIT_FUNC PyInit__capsule(void) {
  static PyMethodDef methods[] = {{"wrap", wrap, METH_O}, {"take", take, METH_O}, {0}};
  static PyModuleDef module = {PyModuleDef_HEAD_INIT, "_capsule", .m_methods = methods};
  return PyModule_Create(&module);
}
