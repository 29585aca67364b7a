package sim

import (
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

const (
	defaultSeeds = 300
	// reportsPerRule is how many seeds get a full report for each broken rule.
	reportsPerRule = 3
)

var (
	onlySeed  = flag.Uint64("sim.seed", 0, "run only this seed")
	seedCount = flag.Uint64("sim.seeds", defaultSeeds, "run the seeds from 1 to this")
)

// The figures of the summary, beside those of each fault, kind and setup.
const (
	countDeliveries  = "deliveries"
	countDeadLetters = "dead letters"
	countSuspectRuns = "suspect runs"
	countFetchPauses = "paused fetches"
)

func TestSimulation(t *testing.T) {
	first, last := uint64(1), *seedCount
	if *onlySeed != 0 {
		first, last = *onlySeed, *onlySeed
	}
	counts := map[string]int{}
	brokenBy := map[rule][]uint64{}
	var slowest time.Duration
	for seed := first; seed <= last; seed++ {
		s := newScenario(seed)
		got := simulate(t, s)
		for name, n := range got.counts {
			counts[name] += n
		}
		for _, name := range s.setup() {
			counts[name]++
		}
		slowest = max(slowest, got.settledIn)
		for _, v := range got.violations {
			if !slices.Contains(brokenBy[v.rule], seed) {
				brokenBy[v.rule] = append(brokenBy[v.rule], seed)
				if len(brokenBy[v.rule]) <= reportsPerRule {
					t.Error(describe(s, v, got.events))
				}
			}
		}
	}

	seeds, faults := last-first+1, 0
	for _, r := range faultRules {
		faults += counts[string(r.fault)]
	}
	t.Logf("%d seeds: %d deliveries, %d hits by faults, %d dead letters; settled at most %v after the last fault",
		seeds, counts[countDeliveries], faults, counts[countDeadLetters], slowest.Round(time.Second))
	t.Log(list(counts))
	for _, broken := range slices.Sorted(maps.Keys(brokenBy)) {
		by := brokenBy[broken]
		t.Errorf("%s is broken by %d of %d seeds, first %v", broken, len(by), seeds, by[:min(len(by), 20)])
	}
	if seeds >= defaultSeeds {
		assertAllOccurred(t, counts)
	}
}

// assertAllOccurred keeps the simulation from passing because it does nothing.
func assertAllOccurred(t *testing.T, counts map[string]int) {
	names := []string{
		countDeliveries, countDeadLetters, countSuspectRuns, countFetchPauses,
		"JetStream", "eager Kafka", "cooperative Kafka", "strict order", "key order", "plain store", "inbox",
		"single messages", "a batch handler", countBatches, countNamedFailures, countUnnamedFailure,
	}
	for _, r := range faultRules {
		names = append(names, string(r.fault))
	}
	for _, k := range kinds {
		names = append(names, k.name)
	}
	for _, name := range names {
		assert.Positive(t, counts[name], "%q never occurred", name)
	}
}

func list(counts map[string]int) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprintf("%s %d", name, counts[name]))
	}
	return strings.Join(parts, ", ")
}
