SELECT count(*) AS orders, coalesce(sum(total), 0) AS sales
FROM orders
WHERE time >= :since AND time < :time
