// Compiled once for each instruction set.
#include "descent.hpp"
#include "eliminate.hpp"
#include "gram.hpp"
#include "plain_gram.hpp"
#include "products.hpp"
#include "windows.hpp"

#define ORDINATE_QUOTE(name) #name
#define ORDINATE_NAME(name) ORDINATE_QUOTE(name)

namespace ordinate {
const InstructionSet ORDINATE_SET = {
    ORDINATE_NAME(ORDINATE_SET), gram, plain_gram, scatter, combine, sandwich, extend_rows, judge_row, find_slopes, lms, coordinate_descent,
    windows, meet};
}
