/** Creates a deterministic xorshift32 generator. `next()` is in [0, 1), and `nextInt(limit)` is in [0, limit). */
export function createSeededRandom(seed) {
	let state = Math.imul(seed, 0x9e3779b1) | 1;
	const next = () => {
		state ^= state << 13;
		state ^= state >>> 17;
		state ^= state << 5;
		return (state >>> 0) / 2 ** 32;
	};
	const nextInt = (limit) => Math.floor(next() * limit);
	const shuffle = (items) =>
		items
			.map((item) => [next(), item])
			.sort(([a], [b]) => a - b)
			.map(([, item]) => item);
	return { next, nextInt, shuffle, pick: (items) => items[nextInt(items.length)] };
}
