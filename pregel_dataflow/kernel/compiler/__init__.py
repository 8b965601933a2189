"""Turns a program's Python into LLVM IR. docs/design.md says how."""
