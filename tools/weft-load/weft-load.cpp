#include "weft/Serving/CommandLine.h"

int main(int argc, char **argv) { return weft::serving::runLoadGenerator(argc, argv); }
