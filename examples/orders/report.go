package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"text/tabwriter"

	"github.com/onceward/onceward/examples/stage"
)

// result is what became of the orders on one broker.
type result struct {
	broker              string
	deliveries, skipped int
	charges             stage.Tally
	deadLetters         []string // their ids
	lost                int      // neither charged nor dead-lettered
}

func newResult(broker string, entries []stage.Entry, deadLetters []string) result {
	r := result{broker: broker, charges: stage.Count(entries, "charge"), deadLetters: deadLetters}
	accountedFor := map[string]bool{}
	for _, id := range deadLetters {
		accountedFor[id] = true
	}
	for _, e := range entries {
		switch e.Kind {
		case "charge":
			accountedFor[e.ID] = true
			r.skipped--
		case "delivery":
			r.deliveries++
			if !slices.Contains(deadLetters, e.ID) {
				r.skipped++
			}
		}
	}
	r.lost = *orders - len(accountedFor)
	return r
}

func printTable(results []result) {
	fmt.Println()
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprint(table, "\tdeliveries\torders handled\tduplicates skipped\tannounced reruns\tunannounced reruns\tlost\t")
	if *poison {
		fmt.Fprint(table, "dead letters\t")
	}
	for _, r := range results {
		fmt.Fprintf(table, "\n%s\t%d\t%d\t%d\t%d\t%d\t%d\t",
			r.broker, r.deliveries, r.charges.IDs, r.skipped, r.charges.Announced, r.charges.Unannounced, r.lost)
		if *poison {
			fmt.Fprintf(table, "%d\t", len(r.deadLetters))
		}
	}
	fmt.Fprintln(table)
	_ = table.Flush() // If the terminal is gone, the exit code still tells.
	fmt.Println("\nAn announced rerun was told that the killed worker may have charged its order.")
	if *poison {
		fmt.Println("The duplicates include the messages that were delivered again because of a crash.")
	}
}

// check returns an error unless every order ended as it should.
func check(results []result) error {
	var wantDead []string
	if *poison {
		wantDead = []string{troubledOrder()}
	}
	var errs []error
	for _, r := range results {
		if faults := r.lost + r.charges.Unannounced; faults > 0 {
			errs = append(errs, fmt.Errorf("%s: %d orders were lost, or charged again without warning", r.broker, faults))
		}
		if !slices.Equal(r.deadLetters, wantDead) {
			errs = append(errs, fmt.Errorf("%s: the dead letters are %v, and should be %v", r.broker, r.deadLetters, wantDead))
		}
	}
	return errors.Join(errs...)
}
