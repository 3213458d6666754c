BEGIN TRANSACTION;
CREATE TABLE rankgym_counts (
	period TEXT NOT NULL, 
	writer TEXT NOT NULL, 
	requests BIGINT, 
	supply DOUBLE, 
	exposure JSON, 
	replayed_to TEXT, 
	revision BIGINT, 
	PRIMARY KEY (period, writer)
);
INSERT INTO "rankgym_counts" VALUES('2025-01-01T00:00:00+00:00','5083fc059cd94c91bf14c34b37b692cd',1,1.83333333333333325931e+00,'{"s0": 1.0, "s1": 0.5}','2025-01-01T12:00:00+00:00',2);
INSERT INTO "rankgym_counts" VALUES('2025-01-01T00:00:00+00:00','6256bc3e76aa46ca8bc815ac1caeffca',1,1.0,'{"s1": 1.0}','2025-01-01T12:01:00+00:00',7);
INSERT INTO "rankgym_counts" VALUES('2025-01-02T00:00:00+00:00','e9993576546e42d4a14420bdf09f46ce',1,1.83333333333333325931e+00,'{"s0": 1.0, "s1": 0.5}','2025-01-02T12:00:00+00:00',6);
CREATE TABLE rankgym_events (
	period TEXT NOT NULL, 
	id TEXT NOT NULL, 
	writer TEXT, 
	PRIMARY KEY (period, id)
);
INSERT INTO "rankgym_events" VALUES('2025-01-01T00:00:00+00:00','2025-01-01T00:00:00+00:00/5083fc059cd94c91bf14c34b37b692cd/1','6256bc3e76aa46ca8bc815ac1caeffca');
CREATE TABLE rankgym_ledger (
	id INTEGER NOT NULL, 
	format INTEGER, 
	periods TEXT, 
	revision BIGINT, 
	PRIMARY KEY (id)
);
INSERT INTO "rankgym_ledger" VALUES(1,1,'exposure by day in UTC',7);
CREATE TABLE rankgym_promises (
	id TEXT NOT NULL, 
	group_name TEXT, 
	since TEXT, 
	target DOUBLE, 
	share DOUBLE, 
	cost DOUBLE, 
	revision BIGINT, 
	place INTEGER, 
	PRIMARY KEY (id)
);
INSERT INTO "rankgym_promises" VALUES('model:s0','s0','',6.0,0.0,10.0,1,0);
INSERT INTO "rankgym_promises" VALUES('model:s1','s1','',7.19999999999999928945e+00,0.3,10.0,1,1);
INSERT INTO "rankgym_promises" VALUES('2c290a6165744e18be471ff7cc518a44','s0','2025-01-02T00:00:00+00:00',20.0,0.0,10.0,4,0);
INSERT INTO "rankgym_promises" VALUES('32738a0e5e754ae9adafc9dfda0e0e3d','s9','2025-01-02T00:00:00+00:00',5.0,0.0,10.0,5,0);
CREATE INDEX ix_rankgym_promises_revision ON rankgym_promises (revision);
CREATE INDEX ix_rankgym_counts_revision ON rankgym_counts (revision);
COMMIT;
