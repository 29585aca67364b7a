package policy

// half is a part of a batch that has failed. Its jobs are batched only with each
// other, so that halving finds the culprit. Only its address matters.
type half struct{ _ byte }

// Builder collects the jobs of one batch. The zero Builder is empty.
type Builder[M any] struct {
	Jobs  []*Job[M]
	bytes int
}

// Add takes the job unless it does not fit, or must not run with the others. It
// always takes the first. size is the bytes of its message.
func (b *Builder[M]) Add(j *Job[M], size int) (added bool) {
	if len(b.Jobs) > 0 && (b.Full() || j.runsAlone() || j.half != b.Jobs[0].half || b.bytes+size > j.policy.BatchBytes) {
		return false
	}
	b.Jobs, b.bytes = append(b.Jobs, j), b.bytes+size
	return true
}

// Full reports whether no job can be added.
func (b *Builder[M]) Full() bool {
	if len(b.Jobs) == 0 {
		return false
	}
	first := b.Jobs[0]
	return first.runsAlone() || first.policy.FillsBatch(len(b.Jobs), b.bytes)
}

// FillsBatch reports whether so many messages, of so many bytes in all, are a full batch.
func (p *Policy[M]) FillsBatch(messages, bytes int) bool {
	return messages >= p.BatchSize || bytes >= p.BatchBytes
}

func (j *Job[M]) runsAlone() bool { return j.alone || j.Last || j.idErr != nil }
