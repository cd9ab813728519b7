// A list of paths that stays in the form in which `git status -z` printed it.

/** The paths of one kind of entry. Splitting 100,000 of them takes a fifth of a save, and few of them are needed. */
export class PathList {
	readonly #text: string;
	readonly #separator: string;
	#directories: readonly string[] | undefined;

	/** Each path in `text` follows `separator`, which starts with a NUL. */
	constructor(text: string, separator: string) {
		this.#text = text;
		this.#separator = separator;
	}

	countPaths(): number {
		let count = 0;
		for (let index = this.#text.indexOf("\0"); index >= 0; index = this.#text.indexOf("\0", index + 1)) count++;
		return count;
	}

	/** Returns the first `maxCount` paths, or all of them. */
	toArray(maxCount?: number): string[] {
		return this.#text.split(this.#separator, maxCount === undefined ? undefined : maxCount + 1).slice(1);
	}

	/** Returns the paths in which `pattern` has a match. It must not be anchored, and must match no NUL. */
	findPaths({ source, flags }: RegExp): string[] {
		const matches = this.#text.matchAll(new RegExp(`(?:${source})[^\\0]*`, `${flags}g`));
		return Array.from(matches, ({ index, 0: match }) => this.#getPathEndingAt(index + match.length));
	}

	/** Returns the paths that have a trailing slash. */
	findDirectories(): readonly string[] {
		this.#directories ??= this.findPaths(/\/(?![^\0])/);
		return this.#directories;
	}

	#getPathEndingAt(end: number): string {
		return this.#text.slice(this.#text.lastIndexOf("\0", end - 1) + this.#separator.length, end);
	}
}
