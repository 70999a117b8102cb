#include "weft/Serving/CommandLine.h"

int main(int argc, char **argv) { return weft::serving::runServer(argc, argv); }
