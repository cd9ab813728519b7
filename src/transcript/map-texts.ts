// Applies a function to every text of a turn or a record.

/** Keys of `Turn` and `StoredRecord` whose values are identifiers or metadata, which `mapTexts` leaves unchanged. */
const NON_TEXT_KEYS = new Set([
	"id",
	"type",
	"kind",
	"from",
	"ending",
	"source",
	"journalId",
	"images",
	"tool",
	"status",
	"outcome",
	"chain",
	"othersFiles",
	"start",
	"lastTurnId",
	"secrets",
	"struck",
	"deletion",
	"withheld",
	"baseline",
	"roles",
	"noteId",
	"list",
	"firstKeptId",
]);

/**
 * Returns a deep copy of `value` with `transform` applied to each string, except under `NON_TEXT_KEYS`. Inside a tool
 * call's `args`, every string is transformed. `copies` preserves object identity, which links a call to its result.
 */
export function mapTexts<Value>(
	value: Value,
	transform: (text: string) => string,
	copies = new Map<unknown, unknown>(),
): Value {
	const copyValue = (item: unknown, inArguments: boolean): unknown => {
		if (typeof item === "string") return transform(item);
		if (typeof item !== "object" || item === null) return item;
		if (Array.isArray(item)) return item.map((element) => copyValue(element, inArguments));
		return copies.getOrInsertComputed(item, () => {
			const fields = Object.entries(item).map(([key, fieldValue]) => [
				key,
				NON_TEXT_KEYS.has(key) && !inArguments ? fieldValue : copyValue(fieldValue, inArguments || key === "args"),
			]);
			return Object.fromEntries(fields);
		});
	};
	return copyValue(value, false) as Value;
}
