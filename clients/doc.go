// Package clients holds the tests of the clients for other languages. They need compilers and
// Python, so they are behind the build tag dragonmp_clients.
package clients
