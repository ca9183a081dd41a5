// Python passes each pointer as an integer.
#pragma once

#include <cstdint>

namespace neaw {

using Address = std::uintptr_t;

template <class T = void>
T* at(Address address) {
  return reinterpret_cast<T*>(address);
}

}  // namespace neaw
