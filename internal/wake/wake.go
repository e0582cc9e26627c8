// Package wake tells a goroutine that there is something to look at.
package wake

// Up leaves a wake-up in ch, which must have room for one. It never blocks:
// a wake-up that is already there stands for this one too.
func Up(ch chan<- struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}
