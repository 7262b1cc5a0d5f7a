// CMake runs this program to learn which variant suits the machine that builds mercer.
#include <cstdio>

#include "base/instruction_sets.h"

int main() { std::fputs(mercer::kVariants[mercer::runnable_variant_count() - 1], stdout); }
