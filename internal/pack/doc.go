// Package pack holds the rules of vram=auto: what is learned of a task, what it is then expected to need,
// and who must give way when that was too little. It does no I/O. docs/scheduling.md gives the rules as users see them.
//
// A [Watch] follows one attempt from reading to reading, and writes into a [Book] what tasks of its [Kind] use on a
// model of GPU. The planner asks the book what is [Book.Left] of a card. [MustGiveWay] names the tasks on cards that are nearly full.
//
// Every figure here is a guess, so such tasks share a card only with each other, and only within one queue: its runner
// can stop any of them, and run it again alone. To all other runners their claims read as those of tasks that do not share.
package pack
