/** The columns that every Airbyte table begins with. */
export const RAW_ID = { name: "_airbyte_raw_id", type: "String" };
export const EXTRACTED_AT = { name: "_airbyte_extracted_at", type: "DateTime64(3)" };
export const META = { name: "_airbyte_meta", type: "String" };
export const GENERATION_ID = { name: "_airbyte_generation_id", type: "UInt32" };
export const METADATA_COLUMNS = [RAW_ID, EXTRACTED_AT, META, GENERATION_ID];

export const DELETED_AT = "_ab_cdc_deleted_at";

/** The fields in which CDC sources give a change's place in the log: MySQL's, then Postgres's and SQL Server's. */
export const LOG_POSITIONS = [["_ab_cdc_log_file", "_ab_cdc_log_pos"], ["_ab_cdc_lsn"]];
