// Package examples has one runnable program in each folder, and their tests.
package examples
