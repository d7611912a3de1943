# Builds the pipeline and its stages, against the library that `make -C clients` has built.
# For an installed one, give PACKAGE=dragonmp.

BUILD ?= build
PACKAGE ?= ../../clients/build/dragonmp.pc
FLAGS ?= -O2 -Wall -Wextra

LIBRARY = $(shell pkg-config --cflags --libs $(PACKAGE))
MODULE = $(shell pkg-config --variable=fortran $(PACKAGE))

.PHONY: all
all:
	pkg-config --print-errors --exists $(PACKAGE)
	mkdir -p $(BUILD)
	gcc $(FLAGS) -o $(BUILD)/scale stages/scale.c $(LIBRARY)
	gfortran $(FLAGS) -J $(BUILD) -o $(BUILD)/transpose $(MODULE) stages/transpose.f90 $(LIBRARY)
	g++ $(FLAGS) -std=c++17 -o $(BUILD)/accumulate stages/accumulate.cpp $(LIBRARY)
	cp stages/square.py $(BUILD)
	go build -o $(BUILD)/pipeline .
