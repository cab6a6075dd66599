#define STB_DS_IMPLEMENTATION
#include "containers.h"
