// Package crash names the steps between which a process may die. The tests
// build with the crashpoints tag and kill the real program at each of them.
package crash
