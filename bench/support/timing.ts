// Timing and statistics helpers for the benchmarks.
/** Returns the quantile at `fraction`, from 0 to 1, without interpolation. */
export const computeQuantile = (values, fraction) =>
	values.toSorted((a, b) => a - b)[Math.floor((values.length - 1) * fraction)];

/**
 * Maps each key of `rows` to the median result of its action over `rounds` runs. The actions are interleaved, so that
 * machine load affects all of them equally.
 */
export async function measureMedians(rows, rounds) {
	const results = Object.keys(rows).map(() => []);
	// Round 0 is a warm-up, and its results are discarded.
	for (let round = 0; round <= rounds; round++) {
		for (const [index, action] of Object.values(rows).entries()) {
			const result = await action();
			if (round > 0) results[index].push(result);
		}
	}
	return Object.fromEntries(Object.keys(rows).map((name, index) => [name, computeQuantile(results[index], 0.5)]));
}

export async function measureMs(action) {
	const start = performance.now();
	await action();
	return performance.now() - start;
}

/** Prints the median duration of each action in `rows`, which maps labels to actions. */
export async function printMedianTimes(title, rows, rounds = 9) {
	const timedRows = Object.entries(rows).map(([name, action]) => [name, () => measureMs(action)]);
	const times = await measureMedians(Object.fromEntries(timedRows), rounds);
	console.log(`\n${title} (median of ${rounds})`);
	for (const [name, timeMs] of Object.entries(times)) console.log(`${timeMs.toFixed(0).padStart(6)} ms  ${name}`);
}

/** Prints each duration in `times`, which maps labels to milliseconds, and its multiple of the first. */
export function printMultiples(title, times) {
	const [baselineMs] = Object.values(times);
	console.log(`\n${title}`);
	for (const [name, timeMs] of Object.entries(times))
		console.log(`${timeMs.toFixed(0).padStart(6)} ms  ${(timeMs / baselineMs).toFixed(2).padStart(6)}×  ${name}`);
}
